"""What an error's message complains of. No two servers use the same sentence, so each is told by its parts."""

import re

# These leave no doubt, whatever else the message says, and whichever status a gateway gives it.
_SURELY_TOO_LONG = (
    r"maximum (context|model|prompt) length|(prompt|input) (is )?too long|exceeds? the (available )?context"
    r"|context (window|length) exceed"
)
_SURELY_NO_SUCH_MODEL = (
    r"(invalid|unknown|unsupported|unrecogni[sz]ed|no such|not a valid|(not|n't|cannot) find( the)?) model\b"
    r"(?! (param|output|response|input|config))"
    r"|\bmodel( name| id| identifier)?:?( \S+)? (is |was |does |could )?(not (be )?found|not exist|doesn't exist)"
)

_PROMPT = r"context|prompt|\binputs?\b|messages|conversation|(number of|many|total) tokens|model token|request"
_SIZE = r"length|window|size|tokens?\b|too (long|large|big)"
_EXCESS = r"exceed|overflow|too (long|large|big|many)|(longer|larger|greater|more) than|reduce|range of|maximum input"
# One field, one image, a rate and the limit on output can be too large as well, and no summary helps with those.
_SOMETHING_ELSE = (
    r"(messages|input|tools|contents?)[\[.]\d|\bimages?\b|\btools\b.{0,20}too|per.?(min|day|hour)|throttl|please wait"
)
_OUTPUT_LIMIT = r"max_?(output_?|completion_?|new_?)?tokens|output tokens"

_MODEL_IS_WRONG = (
    r"\bmodel( name| id| identifier)?:?( \S+)? (is|was|has been) (not available|invalid|unknown|decommissioned|retired)"
)

_POLICY_CODES = r"policy|content_?filter|invalid_prompt|moderation|data_?inspection"
_POLICY_WORDS = (
    r"content (management |filtering |safety )?polic|usage polic|safety system|content exists risk"
    r"|(prompt|input|content) (was|has been) flagged|inappropriate content|considered high risk"
)

# Not as part of a name, such as that of a model or of a tool.
_IMAGE = r"(?<![\w/-])(images?|image_url|input_image|multi-?modal|vision)(?![\w-])"
_TOOLS = r"\btools?[\[.]|\bschema\b|\bfunction\b|function_declarations"


def is_too_long(message: str, *, blames_request: bool) -> bool:
    """It names the prompt, a size and an excess. Unless the status `blames_request`, only the plainest forms count."""
    if _has(_SURELY_TOO_LONG, message):
        return True
    if _has(_SOMETHING_ELSE, message) or (_has(_OUTPUT_LIMIT, message) and not _has("context", message)):
        return False
    return (
        _has(_PROMPT if blames_request else "context|prompt", message)
        and _has(_SIZE, message)
        and _has(_EXCESS, message)
    )


def is_no_such_model(message: str, *, blames_request: bool) -> bool:
    return _has(_SURELY_NO_SUCH_MODEL, message) or (blames_request and _has(_MODEL_IS_WRONG, message))


def is_policy_block(code: str, message: str) -> bool:
    return _has(_POLICY_CODES, code) or _has(_POLICY_WORDS, message)


def is_about_images(code: str, message: str) -> bool:
    """An error in a tool's schema may name a parameter called `image`, and is about the schema."""
    return code.startswith(("invalid_image", "image_")) or (_has(_IMAGE, message) and not _has(_TOOLS, message))


def _has(pattern: str, text: str) -> bool:
    return bool(re.search(pattern, text, re.IGNORECASE))
