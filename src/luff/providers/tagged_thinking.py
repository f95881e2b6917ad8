"""Thinking that arrives as text, between tags at the start of a reply, because a server did not parse it."""

_OPENINGS = ("<think>", "<thinking>")
_MAX_HELD = 100  # characters. A reply that begins with more whitespace than this has no tag to wait for.


class Splitter:
    """Parts streamed text into thinking and answer. It holds back what could be the first part of a tag."""

    def __init__(self) -> None:
        self.has_found_any = False
        self._held = ""
        self._closing = ""  # the tag that will end the thinking that is open
        self._is_answering = False

    @property
    def held_answer(self) -> str:
        """What is answer after all, if nothing more comes."""
        return "" if self._closing else self._held

    def feed(self, piece: str) -> tuple[str, str]:
        """The thinking and the answer that are now certain."""
        if self._is_answering:
            return "", piece
        text, thinking, position = self._held + piece, list[str](), 0
        self._held = ""
        while not self._is_answering:
            if self._closing:
                end = text.find(self._closing, position)
                if end < 0:
                    certain = text.rfind("<", position)
                    if certain < 0 or not self._closing.startswith(text[certain:]):
                        certain = len(text)
                    self._held = text[certain:]
                    return "".join([*thinking, text[position:certain]]), ""
                thinking.append(text[position:end])
                position, self._closing = end + len(self._closing), ""
            ahead = text[position : position + _MAX_HELD]
            words = ahead.lstrip()
            blank = len(ahead) - len(words)
            if opening := next((tag for tag in _OPENINGS if words.startswith(tag)), None):
                position += blank + len(opening)
                self._closing, self.has_found_any = f"</{opening[1:]}", True
                continue
            if self.has_found_any:
                position += blank
            if len(ahead) < _MAX_HELD and any(tag.startswith(words) for tag in _OPENINGS):
                self._held = text[position:]
                return "".join(thinking), ""
            self._is_answering = True
        return "".join(thinking), text[position:]

    def end(self) -> tuple[str, str]:
        """As `feed`, for what is still held when the reply has ended."""
        held, self._held = self._held, ""
        return (held, "") if self._closing else ("", held)
