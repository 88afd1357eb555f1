"""Config files: finding them, following `base:`, applying `--set`, and validating."""

import dataclasses
import difflib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, get_args, get_type_hints

import yaml
from pydantic import TypeAdapter, ValidationError

from rs_core.errors import UserError

type Tree = dict[str, Any]


def shipped_configs() -> dict[str, Path]:
    """The configs that come with the package, by name."""
    package = Path(__file__).parent
    files = [*package.glob("shipped_configs/*.yaml")] or [*package.parent.glob("configs/*.yaml")]
    return {path.stem: path for path in sorted(files)}


def find_config(name: str | Path, beside: Path = Path()) -> Path:
    """A file, relative to `beside`, or else a shipped config's name."""
    if (path := beside / Path(name).expanduser()).is_file():
        return path
    shipped = shipped_configs()
    if (stem := str(name).removesuffix(".yaml")) in shipped:
        return shipped[stem]
    raise UserError(
        f"There is no config '{name}'. Give a YAML file, or one of: {', '.join(shipped)}."
    )


def read_config(path: Path, _children: tuple[Path, ...] = ()) -> Tree:
    """A file's settings, laid over those of its `base:`."""
    if path.resolve() in _children:
        raise UserError(f"{path} is its own `base`. Remove that line.")
    try:
        tree = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(tree, dict):
        raise UserError(f"{path} holds no settings. `rs-jax configs NAME` prints an example.")
    if (base := tree.pop("base", None)) is None:
        return tree
    return merged(
        read_config(find_config(str(base), path.parent), (*_children, path.resolve())), tree
    )


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> Tree:
    """`base` with `changes`, section by section. An empty mapping clears a section."""
    tree = dict(base)
    if "epochs" in changes:  # or an inherited `steps`, which outranks it, would make it idle
        tree.pop("steps", None)
    for key, value in changes.items():
        both = value and isinstance(value, dict) and isinstance(tree.get(key), dict)
        tree[key] = merged(tree[key], value) if both else value
    return tree


def parse_overrides(overrides: Iterable[str] | None) -> Tree:
    """`["a.b=1"]` as `{"a": {"b": 1}}`."""
    tree: Tree = {}
    for override in overrides or ():
        key, equals, text = override.partition("=")
        if not (key and equals):
            raise UserError(f"--set takes key=value, such as train.steps=100, not '{override}'.")
        value = _parse_value(text.strip(), override)
        for part in reversed(key.strip().split(".")):
            value = {part: value}
        tree = merged(tree, value)
    return tree


def _parse_value(text: str, override: str) -> Any:
    """Anything else stays text, for validation to read: a folder called 007 is not a number."""
    if text.startswith(("[", "{")) or text in ("", "null"):
        try:
            return yaml.safe_load(text)
        except yaml.YAMLError as error:
            raise UserError(f"--set {override}: write a list as [a,b].") from error
    return int(text) if text.isdecimal() and str(int(text)) == text else text


def validated[T](cls: type[T], tree: Mapping[str, Any]) -> T:
    """Builds the dataclass `cls`, or says which settings are unknown or wrong."""
    try:
        return TypeAdapter(cls).validate_python(tree)
    except ValidationError as error:
        raise UserError(" ".join(_explain(cls, fault) for fault in error.errors())) from error


def as_tree(config: object) -> Tree:
    """A config as plain lists and dictionaries."""
    return TypeAdapter(type(config)).dump_python(config, mode="json")


def as_yaml(config: object) -> str:
    return yaml.safe_dump(as_tree(config), sort_keys=False, allow_unicode=True)


def _explain(cls: type, fault: Mapping[str, Any]) -> str:
    name = ".".join(map(str, fault["loc"]))
    if fault["type"] == "unexpected_keyword_argument":
        known = _setting_names(cls)
        same_end = [key for key in known if key.endswith(f".{fault['loc'][-1]}")]
        near = same_end[:1] or difflib.get_close_matches(name, known, 1)
        hint = f"Did you mean {near[0]}?" if near else "`rs-jax configs NAME` lists the settings."
        return f"Unknown setting {name}. {hint}"
    if fault["type"] == "value_error":
        return f"In {name or 'the settings'}, {fault['ctx']['error']}."
    expected = fault["msg"].removeprefix("Input ").replace("valid tuple", "list, such as [a,b]")
    return f"Setting {name} is {fault['input']!r}: {expected}."


def _setting_names(cls: Any) -> list[str]:
    names, hints = [], get_type_hints(cls)
    for field in dataclasses.fields(cls):
        names.append(field.name)
        for kind in (hints[field.name], *get_args(hints[field.name])):
            if dataclasses.is_dataclass(kind):
                names += [f"{field.name}.{name}" for name in _setting_names(kind)]
    return names
