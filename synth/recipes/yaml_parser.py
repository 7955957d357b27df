"""Safe YAML parsing into a tree whose values keep their file name and line number."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from math import inf
from pathlib import Path
from typing import Any, Self

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode
from ruamel.yaml.resolver import VersionedResolver

from synth.errors import InputError
from synth.filesystem import get_bundled_directory

MAX_YAML_BYTES = 256_000
MAX_DEPTH = 32
MAX_VALUES = 100_000

_TAG_PREFIX = "tag:yaml.org,2002:"
_TOO_DEEP_MESSAGE = f"is nested more than {MAX_DEPTH} levels deep, or contains itself. Flatten it."


@dataclass(frozen=True, slots=True)
class SourceLocation:
    """A line of a file, a command line option such as `--set`, or an item of a Python mapping."""

    source: str
    directory: Path  # the base of relative paths
    layer: int = 0  # precedence: 0 for the loaded file, negative for its ancestors, 1 for options
    line: int | None = None  # one-based; None for an option or a mapping
    subscripts: str = ""  # of an item in a mapping, as in "['image']['width']"
    implied_by: str = field(default="", compare=False)  # the setting written here, if it implies this one

    def __str__(self) -> str:
        return self.source + self.subscripts if self.line is None else f"{self.source}:{self.line}"

    def at_line(self, zero_based_line: int) -> "SourceLocation":
        if self.line in (None, line := zero_based_line + 1):
            return self
        return SourceLocation(self.source, self.directory, self.layer, line)

    def make_error(self, message: str) -> InputError:
        return InputError(f"{self}: {message}")


@dataclass(frozen=True, slots=True)
class YamlEntry:
    """A scalar, a list of entries or a dict of entries, with its source location."""

    value: Any
    location: SourceLocation

    @classmethod
    def from_value(cls, value: Any, location: SourceLocation) -> Self:
        value = value.tolist() if hasattr(value, "tolist") else value  # NumPy scalars and arrays
        if isinstance(value, dict):
            return cls({str(key): cls.from_value(item, location) for key, item in value.items()}, location)
        if isinstance(value, list | tuple):
            return cls([cls.from_value(item, location) for item in value], location)
        return cls(str(value) if isinstance(value, Path) else value, location)

    def to_python(self) -> Any:
        if isinstance(self.value, dict):
            return {key: item.to_python() for key, item in self.value.items()}
        return [item.to_python() for item in self.value] if isinstance(self.value, list) else self.value

    def get_entry(self, *keys: str | int) -> "YamlEntry | None":
        """Return the descendant at a path of mapping keys and list indices, or None."""
        if not keys:
            return self
        children = dict(enumerate(self.value)) if isinstance(self.value, list) else self.value
        child = children.get(keys[0]) if isinstance(children, dict) else None
        return child.get_entry(*keys[1:]) if child else None

    def get_dotted_entry(self, dotted_key: str, min_layer: float = -inf) -> "YamlEntry | None":
        """Return the descendant at a key such as `image.width`, unless its layer is below `min_layer`."""
        entry = self.get_entry(*dotted_key.split("."))
        return entry if entry and entry.location.layer >= min_layer else None

    def locate_key(self, *keys: str | int) -> SourceLocation:
        """Return the location of a key path, or of its nearest existing ancestor."""
        entry = self.get_entry(*keys)
        return entry.location if entry else self.locate_key(*keys[:-1])


def convert_mapping(value: Any, location: SourceLocation, depth: int = 0) -> YamlEntry:
    """Convert a Python mapping or one of its values, and give each entry the location of its item."""
    if depth > MAX_DEPTH:
        raise replace(location, subscripts="").make_error(_TOO_DEEP_MESSAGE)

    def convert_item(key: object, item: Any) -> YamlEntry:
        return convert_mapping(
            item, replace(location, subscripts=f"{location.subscripts}[{key!r}]"), depth + 1
        )

    if isinstance(value, Mapping):
        return YamlEntry({str(key): convert_item(key, item) for key, item in value.items()}, location)
    if isinstance(value, list | tuple):
        return YamlEntry([convert_item(index, item) for index, item in enumerate(value)], location)
    return YamlEntry.from_value(value, location)


def read_yaml(path: Path, source: str, layer: int = 0) -> YamlEntry:
    """Parse a YAML file. `source` is its name in error messages."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_YAML_BYTES + 1)
    except OSError as error:
        raise InputError(f"{source}: cannot be read: {error.strerror}.") from None
    if len(content) > MAX_YAML_BYTES:
        raise InputError(f"{source}: is larger than {MAX_YAML_BYTES // 1000} kB. Is it the right file?")
    is_bundled = any(path.is_relative_to(get_bundled_directory(name)) for name in ("assets", "recipes"))
    return parse_yaml(content, SourceLocation(source, path.parent, layer, line=1), use_c_parser=is_bundled)


def parse_yaml(content: bytes | str, location: SourceLocation, use_c_parser: bool = False) -> YamlEntry:
    """Parse YAML text. The C parser is ten times faster, but has YAML 1.1 syntax and no depth limit."""
    yaml = YAML(typ="safe", pure=not use_c_parser)
    yaml.Resolver = _CachingResolver if use_c_parser else VersionedResolver
    yaml.max_depth = MAX_DEPTH
    yaml.composer.warn_double_anchors = False
    try:
        root = yaml.compose(content)
        return _NodeConverter(yaml).convert_node(root, location) if root else YamlEntry(None, location)
    except MaxDepthExceededError as error:
        raise location.at_line(error.problem_mark.line).make_error(_TOO_DEEP_MESSAGE) from None
    except MarkedYAMLError as error:
        message = _describe_syntax_error(error, location)
        raise location.at_line(error.problem_mark.line).make_error(message) from None
    except (YAMLError, AssertionError, OverflowError, ValueError) as error:  # also bad directives and escapes
        reason = str(error).partition("\n")[0]
        raise InputError(f"{location.source}: is not YAML text ({reason}). Save it as UTF-8.") from None


def _describe_syntax_error(error: MarkedYAMLError, location: SourceLocation) -> str:
    if "'\\t'" in error.problem:
        return "contains a tab, which YAML forbids here. Use spaces."
    if "\N{NO-BREAK SPACE}" in (error.problem_mark.buffer or ""):
        cause = "The file contains no-break spaces, which often come from text copied from a web page"
        return f"is not valid YAML: {error.problem}. {cause}. Replace them with ordinary spaces."
    start = error.context_mark
    context = f" {error.context} from line {start.line + 1}," if start and location.line else ""
    return f"is not valid YAML:{context} {error.problem}. Check the indentation, colons, brackets and quotes."


class _CachingResolver(VersionedResolver):
    """Resolves the tag of each distinct scalar once, which halves the time to parse the bundled files."""

    resolve = staticmethod(cache(VersionedResolver().resolve))


@dataclass
class _NodeConverter:
    """Converts ruamel nodes to entries, and limits their number, since aliases can expand exponentially."""

    yaml: YAML
    node_count: int = 0
    scalars: dict[tuple[str, str], Any] = field(default_factory=dict)  # constructed values by tag and text

    def convert_node(self, node: Node, location: SourceLocation, depth: int = 0) -> YamlEntry:
        self.node_count += 1
        if self.node_count > MAX_VALUES:
            raise location.make_error(f"expands to more than {MAX_VALUES} values. Use fewer aliases.")
        if depth > MAX_DEPTH:
            raise location.make_error(_TOO_DEEP_MESSAGE)
        tag = str(node.tag).removeprefix(_TAG_PREFIX)
        if isinstance(node, MappingNode) and tag == "map":
            return self._convert_mapping(node, location, depth + 1)
        if isinstance(node, SequenceNode) and tag == "seq":
            items = ((item, location.at_line(item.start_mark.line)) for item in node.value)
            return YamlEntry([self.convert_node(item, line, depth + 1) for item, line in items], location)
        if tag in ("str", "timestamp", "value") and isinstance(node.value, str):
            return YamlEntry(node.value, location)
        if tag not in ("int", "float", "bool", "null") or not isinstance(node.value, str):
            raise location.make_error(f"the tag {tag} is not allowed. Use numbers, strings, lists and maps.")
        try:
            if (key := (tag, node.value)) not in self.scalars:
                self.scalars[key] = self.yaml.constructor.construct_object(node)
            return YamlEntry(self.scalars[key], location)
        except (ValueError, LookupError):
            raise location.make_error(f"{node.value[:40]!r} cannot be read as {tag}.") from None

    def _convert_mapping(self, node: MappingNode, location: SourceLocation, depth: int) -> YamlEntry:
        entries: dict[str, YamlEntry] = {}
        for key, value in node.value:
            key_location = location.at_line(key.start_mark.line)
            if not isinstance(key.value, str):
                raise key_location.make_error("a key must be a string, not a list or a map.")
            if previous := entries.get(key.value):
                message = f"{key.value} is set twice, first at {previous.location}. Keep one."
                raise key_location.make_error(message)
            entries[key.value] = self.convert_node(value, key_location, depth)
        if merge_entry := entries.pop("<<", None):
            for source in merge_entry.value if isinstance(merge_entry.value, list) else [merge_entry]:
                if not isinstance(source.value, dict):
                    raise merge_entry.location.make_error("<< takes the alias of a map, as in `<<: *name`.")
                entries = source.value | entries
        return YamlEntry(entries, location)
