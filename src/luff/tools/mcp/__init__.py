"""Tools, prompts and resources from MCP servers.

The SDK runs in a process of its own, the bridge. It takes seconds to import, and it parses whatever a server prints: in
this process either would hold up a steer. The bridge also ends the servers when Luff dies, however that happens, and
it keeps OAuth tokens out of the process that writes the journal.

In Luff's process are `servers`, `tools`, `material`, `rules` and `names`. In the bridge are `bridge`, `client`,
`transport`, `listings`, `contents`, `forms` and `oauth`. The two speak in `messages`.
"""
