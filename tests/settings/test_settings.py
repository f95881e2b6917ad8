import pytest

import luff
from luff.settings import files


@pytest.fixture
def load(home, workspace):
    home.mkdir()
    (workspace / ".luff").mkdir()

    def load(own=None, project=None, **options):
        for path, text in ((home / "settings.json", own), (workspace / ".luff/settings.json", project)):
            if text is not None:
                path.write_bytes(text if isinstance(text, bytes) else text.encode())
        load.notices = []
        return files.load(workspace, load.notices.append, **options)

    return load


def test_a_file_as_people_save_it_reads_like_a_clean_one(load):
    saved = '\ufeff// mine\r\n{\r\n "$schema": "x", /* a\r\n b */ "model": {"name": "a://b,}",},\r\n} // end'
    assert load(saved) == load('{"model": {"name": "a://b,}"}}')


@pytest.mark.parametrize("text", ["", " \r\n", "\ufeff", '// {"model": 1}'])
def test_a_file_with_nothing_in_it_is_no_settings(load, text):
    assert load(text) == load("{}")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('{\n // note\n /* a\n b */\n "model": oops\n}', 'line 5, column 11: Unexpected "o"'),
        ('{"model": {"name": "x"}', "line 1, column 24: the file ends too soon"),
        ('{"permissions": {}, "permissions": {}}', 'Duplicate key "permissions"'),
        ('{"steerng": {}}', "unknown key 'steerng'. Did you mean 'steering'?"),
        ('{"providers": {"w": {"baseURL": ""}}}', "providers.w: unknown key 'baseURL'. Did you mean 'baseUrl'?"),
        (
            '{"providers": {"w": {"models": {"m": {"contextWindow": 0}}}}}',
            "providers.w.models.m.contextWindow: Expected",
        ),
        ('{"steering": {"default": "soon"}}', "steering.default: 'soon' is not allowed. Choose from: batch, later"),
        ('{"steering": {"patience": "1"}}', "steering.patience: Expected float, got str"),
        ('{"permissions": {"allow": "shell"}}', "permissions.allow: Expected array, got str"),
        ("[1]", "Expected `object`, got `array`"),
        ("{}".encode("utf-16"), "is not UTF-8"),
    ],
)
def test_broken_settings_name_the_file_the_place_and_the_cause(load, home, text, problem):
    with pytest.raises(luff.UsageError) as caught:
        load(text)
    assert str(caught.value).startswith(str(home / "settings.json"))
    assert problem in str(caught.value)


def test_a_project_s_settings_count_once_trusted_and_until_they_change(load):
    assert load(project='{"permissions": {"allow": ["shell"]}}').permissions.allow == ()
    assert "you have not trusted it" in load.notices[0]
    assert load(trust=True).permissions.allow == load().permissions.allow == ("shell",)
    assert load.notices == []
    assert load(project='{"permissions": {"allow": ["write_file"]}}').permissions.allow == ()
    assert "has changed since you trusted it" in load.notices[0]


def test_an_untrusted_project_s_broken_settings_stop_nothing(load):
    assert load(project="{broken") == load(project="{}")


def test_a_project_cannot_set_providers_the_store_or_the_mode_or_drop_a_deny_rule(load):
    own = '{"permissions": {"deny": ["shell"]}, "steering": {"patience": 5}}'
    project = """{"providers": {"x": {}}, "store": "x", "approvalMode": "yolo",
                  "permissions": {"deny": []}, "steering": {"default": "now"}}"""
    settings = load(own, project, trust=True)
    assert (settings.providers, settings.store, settings.approval_mode) == ({}, None, "default")
    assert (settings.permissions.deny, settings.steering.patience, settings.steering.default) == (("shell",), 5, "now")
    assert [notice.split()[1] for notice in load.notices] == ["'providers'", "'store'", "'approvalMode'"]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "// nothing yet",
        "{}",
        '\ufeff{\r\n  // mine\r\n  routing: {"fast": ["a:b"], /* mine */},\r\n}',
        '{"model": {"name": "a:}"}}',
    ],
)
def test_saving_a_value_keeps_the_rest_of_the_file(home, text):
    home.mkdir()
    (home / "settings.json").write_bytes(text.encode())
    before = files.load_own()
    saved = files.save({"routing.fast": ["x:y"]}).read_text("utf-8")
    after = files.load_own()
    assert (after.routing.fast, after.model, saved.count("mine")) == (["x:y"], before.model, text.count("mine"))
