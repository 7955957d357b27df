from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from synth.errors import InputError
from synth.filesystem import get_bundled_directory
from synth.recipes.yaml_parser import MAX_YAML_BYTES, SourceLocation, parse_yaml, read_yaml

TEXT = "name: Gänse\nsizes:\n  - 1e-3\n  - no\n"
ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    "content",
    [TEXT.encode(), TEXT.encode("utf-8-sig"), TEXT.encode("utf-16"), TEXT.replace("\n", "\r\n").encode()],
    ids=["utf-8", "bom", "utf-16", "crlf"],
)
def test_encodings_and_line_endings_parse_identically(write_file, content):
    document = read_yaml(write_file("a.yaml", content), "a.yaml")
    assert document.to_python() == {"name": "Gänse", "sizes": [0.001, "no"]}
    assert str(document.locate_key("sizes", 1)) == "a.yaml:4"


def test_c_and_python_parsers_agree_on_bundled_files():
    paths = [
        *get_bundled_directory("recipes").glob("*.yaml"),
        *get_bundled_directory("assets").glob("*/*.yaml"),
    ]
    assert len(paths) > 30
    for path in paths:
        python_result = parse_yaml(path.read_bytes(), SourceLocation("a.yaml", path.parent, line=1))
        assert repr(read_yaml(path, "a.yaml")) == repr(python_result), path


def test_explicit_keys_override_merge_keys(write_file):
    path = write_file("a.yaml", "a: &a {x: 1, y: 2}\nb: {y: 3, <<: *a}")
    assert read_yaml(path, "a.yaml").to_python()["b"] == {"x": 1, "y": 3}


INVALID_FILES = {
    "duplicate key": ("a: 1\nb: 2\na: 3", "a.yaml:3: a is set twice, first at a.yaml:1"),
    "tab": ("a:\n\tb: 1", "a.yaml:2: contains a tab"),
    "unclosed": ("a: [1, 2\nb: 3", "a.yaml:2: is not valid YAML: while parsing a flow sequence from line 1"),
    "Python tag": (
        "a: !!python/object/apply:os.getcwd []",
        "a.yaml:1: the tag python/object/apply:os.getcwd is not",
    ),
    "invalid integer": ("a: !!int many", "a.yaml:1: 'many' cannot be read as int"),
    "list as key": ("[a]: 1", "a.yaml:1: a key must be a string"),
    "contains itself": ("a: &a [*a]", "contains itself"),
    "deep": ("a: " + "[" * 5000, "nested more than 32 levels"),
    "bomb": (ALIAS_BOMB, "expands to more than 100000 values"),
    "huge": ("#" * (MAX_YAML_BYTES + 1), "larger than 256 kB"),
    "escape": (r'a: "\UFFFFFFFF"', "a.yaml: is not YAML text"),
    "no-break space": ("a:\N{NO-BREAK SPACE}1\nb: 2", "a.yaml:2: .* no-break spaces"),
    "latin-1": (TEXT.encode("latin-1"), "Save it as UTF-8"),
}


@pytest.mark.parametrize(("text", "message"), INVALID_FILES.values(), ids=INVALID_FILES)
def test_invalid_file_is_rejected_with_its_cause(write_file, text, message):
    with pytest.raises(InputError, match=message):
        read_yaml(write_file("a.yaml", text), "a.yaml")


YAML_TOKENS = [
    *"a1:-,[]{}#'\"\\%?|>=.\n\t ",
    ": ",
    "&x ",
    "*x",
    "<<",
    "!!int ",
    "!!map ",
    "0x",
    "_",
    "---",
    "%YAML 1.1\n",
]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(YAML_TOKENS), max_size=12).map("".join))
def test_arbitrary_text_parses_or_raises_an_input_error(text):
    try:
        entry = parse_yaml(text, SourceLocation("a.yaml", Path(), line=1))
    except InputError as error:
        assert str(error).startswith("a.yaml:")
    else:
        assert entry.location.source == "a.yaml"
