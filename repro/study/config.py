"""The study file. `docs/studies.md` describes each key."""

import difflib
import tomllib
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from .. import plugins
from ..errors import ReproError, unknown
from ..models.spec import ModelSpec
from ..proposers.base import AgentSettings
from ..search.budget import Budget

MOST_SEEDS = 1000


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True, allow_inf_nan=False)


def _table_with(key: str) -> BeforeValidator:
    """Lets a bare name stand for a table with that one key."""
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) or callable(value) else value)


def _one_or_more(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _seed_list(value: object) -> object:
    if isinstance(value, int) and not isinstance(value, bool):
        if not 0 < value <= MOST_SEEDS:
            raise ValueError(f"give a count from 1 to {MOST_SEEDS}, or a list of seeds such as [0]")
        return list(range(value))
    return value


class TaskChoice(BaseModel):
    """Every other key is an option of the task."""

    model_config = ConfigDict(extra="allow", frozen=True)

    task: str
    domain: str | None = None

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class OptimizerChoice(_Table):
    optimizer: str | Callable[..., None]
    name: str | None = None
    settings: dict[str, Any] = {}


class Subsample(_Table):
    train: PositiveInt | None = None
    search: PositiveInt | None = None
    test: PositiveInt | None = None


class LimitChoices(_Table):
    seconds: PositiveFloat | None = None
    memory_mb: Annotated[int, Field(ge=64)] | None = None
    calls: PositiveInt | None = None
    tokens: PositiveInt | None = None
    learn_seconds: PositiveFloat | None = None
    answer_from_reply: bool | None = None


Many = BeforeValidator(_one_or_more)
Names = Annotated[list[str], Many]
Tasks = Annotated[list[Annotated[TaskChoice, _table_with("task")]], Many]
ModelChoice = Annotated[ModelSpec, _table_with("name")]


class Transfer(_Table):
    models: Annotated[list[ModelChoice], Many] = []
    tasks: Tasks = []
    subsample: dict[str, PositiveInt] = {}  # a held-out model's name -> test examples of each task

    @model_validator(mode="after")
    def _subsamples_are_for_its_models(self) -> Self:
        names = [model.name for model in self.models]
        for name in self.subsample.keys() - names:
            raise ValueError(f"in `subsample`, {unknown('held-out model', name, names)}")
        return self


class Setup(_Table):
    """What decides a harness's score. A study's record keeps it, so that its harnesses can be run again."""

    tasks: Annotated[Tasks, Field(min_length=1)]
    domain: str = "classification"
    model: ModelChoice
    models: dict[str, ModelSpec] = {}
    subsample: Subsample = Subsample()
    limits: LimitChoices = LimitChoices()
    concurrency: PositiveInt | None = None
    online: bool = False
    transfer: Transfer = Transfer()

    @model_validator(mode="before")
    @classmethod
    def _name_the_models(cls, data: Any) -> Any:
        if isinstance(data, dict) and isinstance(tables := data.get("models"), dict):
            named = {name: {"name": name, **t} if isinstance(t, dict) else t for name, t in tables.items()}
            return data | {"models": named}
        return data

    def spec(self, choice: ModelSpec) -> ModelSpec:
        """The model's `[models]` table, with what was set where the model is named."""
        table = self.models.get(choice.name, choice)
        return table.model_copy(update={key: getattr(choice, key) for key in choice.model_fields_set})


class Study(Setup):
    title: str = ""
    optimizers: Annotated[
        list[Annotated[OptimizerChoice, _table_with("optimizer")]], Many, Field(min_length=1)
    ]
    proposer: ModelChoice = ModelSpec(name="mutate")
    seeds: Annotated[list[NonNegativeInt], BeforeValidator(_seed_list), Field(min_length=1)] = [0]
    budget: Budget = Budget()
    start: Annotated[Names, Field(min_length=1)] | None = None
    baselines: Names | None = None
    agent: AgentSettings = AgentSettings()
    test_frontier: bool = True
    parallel: PositiveInt | None = None
    fallback_tasks: Tasks = []
    notes: Names = []
    confirm: bool = False
    paper: bool = False

    @model_validator(mode="after")
    def _no_misspelt_table(self) -> Self:
        used = {spec.name for spec in (self.model, self.proposer, *self.transfer.models)}
        for name in self.models.keys() - used:
            for near in difflib.get_close_matches(name, used - self.models.keys(), n=1, cutoff=0.9):
                raise ValueError(f"[models] has a table for {name!r}, but the study uses {near!r}")
        return self


def built_in_studies() -> dict[str, Path]:
    domains = (plugins.load("domain", name) for name in plugins.installed("domain"))
    return {name: file for domain in domains for name, file in domain.studies.items()}


def read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise ReproError(f"{file} is not UTF-8; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise ReproError(f"{file} is not valid TOML: {error}") from None


def find_study(name: str | Path) -> Path:
    if Path(name).is_file():
        return Path(name)
    if Path(name).suffix or len(Path(name).parts) > 1:
        raise plugins.missing_file(Path(name).absolute(), ".toml")
    studies = built_in_studies()
    if str(name) not in studies:
        raise unknown("study", str(name), [*studies, *(file.name for file in Path().glob("*.toml"))])
    return studies[str(name)]


def parse(kind: type[Any], data: Mapping[str, Any], where: str) -> Any:
    """Validates `data` as one of the tables above, or raises the first fault as one line."""
    try:
        return kind.model_validate(dict(data))
    except ValidationError as invalid:
        # A misspelt key also shows as a missing one, and the misspelling is the cause.
        error = min(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
    *path, key = error["loc"] or [""]
    place = ".".join(part for part in path if isinstance(part, str))
    inside = f" in `{place}`" if place else ""
    if error["type"] == "extra_forbidden":
        raise ReproError(f"{where}{inside}: {unknown('key', str(key), _keys_at(kind, path))}")
    if error["type"] == "missing":
        raise ReproError(f"{where}{inside}: the key `{key}` is missing")
    name = ".".join(part for part in error["loc"] if isinstance(part, str))
    raise ReproError(f"{where}: {f'`{name}`: ' if name else ''}{error['msg'].removeprefix('Value error, ')}")


def _keys_at(table: type[BaseModel], path: Sequence[str | int]) -> list[str]:
    for part in path:
        if isinstance(part, str) and part in table.model_fields:
            table = _table_in(table.model_fields[part].annotation) or table
    return list(table.model_fields)


def _table_in(annotation: object) -> type[BaseModel] | None:
    if isinstance(annotation, type) and not isinstance(annotation, types.GenericAlias):
        return annotation if issubclass(annotation, BaseModel) else None
    return next(filter(None, map(_table_in, typing.get_args(annotation))), None)
