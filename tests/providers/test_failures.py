"""Kinds of failure for which there is no recording. These bodies are synthetic, after the providers' documents."""

import email.utils
import json

import pytest

from luff.providers.failures import classify

NOW = 1_800_000_000


def failure(status, error, **headers):
    body = json.dumps({"error": {"message": error} if isinstance(error, str) else error}).encode()
    return classify(status, body, {name.replace("_", "-"): value for name, value in headers.items()}, NOW)


def google(quota_id, limit=100):
    details = [{"violations": [{"quotaId": quota_id}]}, {"retryDelay": "20s"}]
    return {"message": f"You exceeded your current quota, check your billing. limit: {limit}", "details": details}


@pytest.mark.parametrize(
    ("status", "error", "kind", "scope", "delay"),
    [
        (429, google("RequestsPerMinute"), "rate_limit", "model", 20),
        (429, google("RequestsPerDayPerModel"), "quota", "model", None),
        (429, google("RequestsPerMinute", limit=0), "quota", "model", None),
        (429, {"type": "insufficient_quota"}, "quota", "model", None),
        (429, "Your monthly allowance is spent", "quota", "model", None),
        (429, "Daily quota exhausted. Your quota will reset after 5s.", "rate_limit", "model", 5),
        (429, "Rate limit on tokens per day (TPD). Please try again in 7m12.5s", "quota", "model", 432.5),
        (429, "Rate limit on tokens per min. Please try again in 20ms.", "rate_limit", "model", 0.02),
        (429, {"type": "usage_limit_reached", "resets_at": NOW + 7200}, "quota", "model", 7200),
        (429, {"type": "engine_overloaded_error"}, "capacity", "model", None),
        (
            400,
            "You have reached your API usage limits. You will regain access on 2027-01-16 at 08:00 UTC.",
            "quota",
            "model",
            86400,
        ),
        (400, "Your credit balance is too low", "quota", "model", None),
        (400, "Unknown parameter: rate_limit", "bad_request", "model", None),
        (400, "User location is not supported for the API use.", "auth", "provider", None),
        (403, {"code": "unsupported_country_region_territory"}, "auth", "provider", None),
        (403, "This model is not open to you", "auth", "model", None),
        (403, "Request not allowed", "auth", "provider", None),
        (400, {"code": "tool_use_failed", "failed_generation": "print('Invalid API key')"}, "unknown", "reply", None),
        (429, "Allowance spent. It resets in 1 month.", "quota", "model", 30 * 86400),
        (401, "No", "auth", "credential", None),
        (402, "Insufficient Balance", "quota", "model", None),
        (500, {"type": "exceed_context_size_error"}, "context_overflow", "reply", None),
        (500, "Oops", "unknown", "model", None),
        (503, "Try later", "capacity", "model", None),
        (529, {"type": "overloaded_error"}, "capacity", "model", None),
        (200, {"type": "overloaded_error", "message": "Overloaded"}, "capacity", "model", None),
        (200, {"type": "invalid_request_error", "message": "No"}, "bad_request", "model", None),
        (200, {"code": 429, "message": "Slow"}, "rate_limit", "model", None),
    ],
)
def test_status_and_body_give_the_kind(status, error, kind, scope, delay):
    found = failure(status, error)
    assert (found.kind, found.scope, found.retry_after) == (kind, scope, delay)


@pytest.mark.parametrize(
    ("headers", "delay"),
    [
        ({"retry_after": "7"}, 7),
        ({"retry_after": email.utils.formatdate(NOW + 90, usegmt=True)}, 90),
        ({"retry_after": email.utils.formatdate(NOW - 90, usegmt=True)}, 0),
        ({"retry_after_ms": "1500"}, 1.5),
        *(
            ({"retry_after": nonsense}, None)
            for nonsense in ("soon", "-3", "nan", "1e999", "9" * 400, "1 Jan 99999 0:0")
        ),
    ],
)
def test_a_servers_delay_is_read_in_any_form(headers, delay):
    assert failure(429, "Slow down", **headers).retry_after == delay


@pytest.mark.parametrize("body", [b"", b"\xff\xfe", b"<html>Bad gateway</html>", b"[]", b"null", b"[" * 100_000])
def test_any_body_gives_a_short_reason(body):
    found = classify(502, body, {}, NOW)
    assert (found.kind, len(found.reason) < 500) == ("capacity", True)


def test_a_short_header_makes_a_throttle_only_of_a_vague_limit():
    kinds = [
        failure(429, text, retry_after="2").kind for text in ("Usage limit reached", "Monthly usage limit reached")
    ]
    assert kinds == ["rate_limit", "quota"]


@pytest.mark.parametrize(
    "message",
    [
        "Range of input length should be [1, 9000]",
        "The input (9100 tokens) is longer than the model's context length (9000 tokens).",
        "Input length 9100 exceeds the maximum allowed input length of 9000 tokens.",
        "Input is too long for requested model.",
        "The number of tokens to keep from the initial prompt is greater than the context length",
        "This model's maximum prompt length is 9000 but the request contains 9100 tokens.",
        "Please reduce the length of the messages or completion.",
        "prompt token count of 9100 exceeds the limit of 9000",
        "Prompt exceeds max length",
        "invalid params, context window exceeds limit (2013)",
        "input length and `max_tokens` exceed context limit: 8000 + 2000 > 9000",
        "Your request exceeded model token limit: 9000",
        "The conversation has too many tokens for this deployment.",
    ],
)
def test_too_long_is_told_by_its_shape(message):
    assert failure(400, message).kind == "context_overflow"


@pytest.mark.parametrize(
    "message",
    [
        "Invalid model name passed in model=big. Call `/v1/models` to view available models for your key.",
        "The model `big` does not exist or you do not have access to it.",
        "Model Not Exist",
        "model 'big' not found, try pulling it first",
        "Unknown model: big",
        "The provided model identifier is invalid.",
        "big is not a valid model ID",
    ],
)
def test_no_such_model_is_told_by_its_shape(message):
    assert failure(400, message).kind == "not_found"


@pytest.mark.parametrize(
    "message",
    [
        "max_tokens: 64000 > 32000, which is the maximum allowed number of output tokens",
        "Invalid 'input[3].call_id': string too long. Expected a string with maximum length 64.",
        "Invalid 'tools': array too long. Expected an array with maximum length 128.",
        "Unsupported parameter: 'temperature' is not supported with this model.",
        "Invalid schema for function 'draw': 'image' is not of type 'object'.",
        "Could not provision a worker for llama-vision-11b",
    ],
)
def test_other_complaints_are_plain_bad_requests(message):
    found = failure(400, message)
    assert (found.kind, found.refused) == ("bad_request", None)


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (400, {"code": "content_policy_violation", "message": "Rejected."}),
        (400, {"code": "data_inspection_failed", "message": "Input data may contain inappropriate content."}),
        (400, "Output blocked by content filtering policy"),
        (400, "Content Exists Risk"),
        (403, "big requires moderation on OpenRouter. Your input was flagged for harassment"),
    ],
)
def test_a_policy_block_is_a_refusal(status, error):
    assert failure(status, error).kind == "refused"


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (500, "The model produced invalid content. Consider modifying your prompt.", "unknown"),
        (503, "The model is not available at the moment", "capacity"),
        (200, "Too many tokens, please wait before trying again.", "unknown"),
        (503, "Request rejected: maximum queue size exceeded", "capacity"),
        (500, {"code": "content_filter_error", "message": "The service is temporarily unavailable"}, "unknown"),
        (
            400,
            "The maximum context length is 9000 tokens. You sent 9100 of text input, 1600 of image input.",
            "context_overflow",
        ),
        (500, "10.0.0.5 answered: the prompt has more tokens than the window, and exceeds it", "context_overflow"),
    ],
)
def test_a_passing_fault_is_not_taken_for_a_lasting_one_nor_the_other_way(status, error, kind):
    found = failure(status, error)
    assert (found.kind, found.refused) == (kind, None)
