"""What holds for all that a file or a command's output may have in it."""

import contextlib
import json
import os
import zlib

import pytest
from fuzzing.examples import MARKS, briefly_fuzzed, pieces_of
from fuzzing.parsers import Place, as_bytes
from hypothesis import given, settings
from hypothesis import strategies as st
from support import need, posix_only

from luff.decoding import decode
from luff.errors import StoreError
from luff.snapshots import git
from luff.snapshots.index import Entry, Index
from luff.snapshots.objects import Objects, blob_id, loose_path
from luff.snapshots.versions import Tree, parts_of
from luff.tools import editing, guides
from luff.tools.errors import ToolError
from luff.tools.front_matter import read_document
from luff.tools.redraws import Redraws

pytestmark = MARKS

NAMES = pieces_of("a", ":", "*", "[", " ", "\t", "\n", "\\", '"', "-", "%41", "é", "100644 ", "\udcff").filter(bool)


@briefly_fuzzed
@given(st.text(max_size=20), st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]))
def test_text_in_unicode_comes_back_as_the_same_bytes(text, encoding):
    data = f"Some text: {text}".encode(encoding)
    decoded = decode(data)
    assert decoded.text == f"Some text: {text}" and decoded.encode(decoded.text) == data


@briefly_fuzzed
@given(pieces_of("\x1b[1m", "\x1b[G", "\x1b]0;t\x07", "\r", "\n", "\r\n", "a", "b\x08", "é"), st.integers(1, 9))
def test_output_is_shown_alike_however_it_is_split(text, size):
    def shown(chunks):
        redraws = Redraws()
        return b"".join(map(redraws.finished_lines, chunks)) + redraws.flush()

    data = text.encode()
    whole = shown([data])
    assert shown([data[start : start + size] for start in range(0, len(data), size)]) == whole
    assert b"\x1b" not in whole and whole.count(b"\n") == data.count(b"\n")


_WORDS = pieces_of("one", "two", "(", " ", "  ", "\t", "'", "\u2019", "\xa0", "e\u0301", "\n", "\n  ", "\n\t")


@briefly_fuzzed
@given(_WORDS, _WORDS, _WORDS, st.sampled_from(["\n", "\r\n"]), st.data())
def test_a_loose_edit_changes_the_word_that_was_meant_and_no_other(before, left, right, newline, data):
    content = f"{before} {left} OLD {right}".replace("\n", newline)
    slip = data.draw(st.sampled_from([("\u2019", "'"), ("  ", " "), ("\t", "    "), ("\xa0", " "), ("e\u0301", "é")]))
    old = f"{left} OLD {right}".replace(*slip)
    with contextlib.suppress(ToolError):
        edited = editing.replaced(content.encode(), old, old.replace("OLD", "NEW"), False, may_quote=True)
        assert edited.content.decode() == content.replace("OLD", "NEW")


@briefly_fuzzed
@given(pieces_of("a", ": ", "'", '"', "[", "{", "*", " ", "-", "é"), pieces_of("a", "---", "\n", ": "))
def test_a_head_is_read_as_it_was_written(workspace, description, body):
    text = f"---\ndescription: {json.dumps(description)}\nAllowed_Tools: a: b\n---\n{body}"
    document = read_document(Place(workspace).file_with("skill.md", text.replace("a: b", "read_file")))
    assert document.head == {"description": description, "allowed-tools": "read_file"} and document.body == body.strip()
    is_not_yaml = read_document(Place(workspace).file_with("skill.md", text))
    assert is_not_yaml.head["allowed-tools"] == "a: b"


@briefly_fuzzed
@given(pieces_of("@", " @", "../", "./", "outside.md", "inside.md", ".env", "a/", "\\ ", " ", "\n", "`", "."))
def test_a_guide_imports_nothing_that_is_secret_or_outside_the_project(workspace, text):
    place = Place(workspace)
    for name, content in {"../outside.md": "LEAK", ".env": "LEAK", "inside.md": "Open.", "AGENTS.md": text}.items():
        place.file_with(name, content)
    assert "LEAK" not in guides.at_start(place.workspace, users=False).texts.values()


@briefly_fuzzed
@given(st.binary(max_size=20), st.binary(max_size=20), st.sampled_from([bytes, zlib.compress]))
def test_an_object_gives_its_content_or_is_found_damaged(tmp_path, content, damage, stored_as):
    objects = Objects(tmp_path)
    id = objects.put(content)
    assert objects.get(id) == content
    (path := loose_path(tmp_path / "objects", id)).write_bytes(stored_as(damage))
    with contextlib.suppress(StoreError):
        assert objects.get(id) == content
    path.unlink()


@briefly_fuzzed
@given(pieces_of("..", "/", "./", "%2e", "%2F", "%00", "%ff", "a", "\0", "100644 ", "120000 ", "0" * 40))
def test_a_name_or_a_version_in_the_journal_leads_nowhere_else(workspace, text):
    with contextlib.suppress(StoreError):
        path = Tree(workspace, workspace).path_of(text)
        assert workspace in path.parents or text.startswith("/")
    with contextlib.suppress(StoreError):
        assert parts_of(text)[1] == "0" * 40


@posix_only
@settings(briefly_fuzzed, max_examples=briefly_fuzzed.max_examples // 5)
@given(st.sets(NAMES, min_size=1, max_size=4))
def test_the_index_gives_back_every_name(tmp_path_factory, names):
    need("git")
    project, own = tmp_path_factory.mktemp("project"), git.make_git_folder(tmp_path_factory.mktemp("git"))
    names = {os.fsdecode(as_bytes(name)) for name in names}
    try:
        for name in names:
            (project / name).write_bytes(as_bytes(name))
    except OSError:
        pytest.skip("this file system does not take such names")
    (own / "excludes").touch()
    index, tree = Index(own, own / "index", project, own / "excludes"), Tree(project, project)
    assert set(index.differences()[2]) == names
    index.add(names)
    assert index.entries(names) == {name: Entry(0o100644, blob_id(as_bytes(name))) for name in names}
    assert all(tree.path_of(tree.name_of(project / name)) == project / name for name in names)
