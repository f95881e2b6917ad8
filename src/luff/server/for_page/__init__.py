"""What the server works out for the web page, so that the page only has to show it. None of this is public API.

All tabs of a browser share one stream. For each open session it carries the latest steps (`history.py`), then every new
event with its meaning (`meanings.py`), and where the session stands (`live.py`). It also says when the list of sessions
has changed (`pulse.py`).
"""
