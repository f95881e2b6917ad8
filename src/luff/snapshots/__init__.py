"""What the project's files held before and after each change, kept in git's object format inside the Luff folder.

There are two places. A project's `cache` has a copy of each file and a git index, by which a `scanner` finds what has
changed since it last looked. It can be deleted at any time. A session's `objects` have only the versions that its
journal names, and those are what a diff, an undo and an export read.

Git is only ever run with a git folder of Luff's own, so it reads none of the project's settings and runs none of its
programs. The exception is `worktrees`, which the user has to ask for.
"""
