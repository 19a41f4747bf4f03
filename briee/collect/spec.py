"""Reads an environment's attributes, and names what is wrong with them."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BaseModel, Field, FiniteFloat, PositiveInt, ValidationError

from briee.experiment.errors import InputError
from briee.networks.observations import Layout


class EnvironmentSpec(BaseModel, from_attributes=True):
    """Every attribute that is read from an environment, with the defaults of those that it may lack."""

    horizon: PositiveInt
    num_actions: PositiveInt
    observation_shape: Annotated[tuple[PositiveInt, ...], Field(min_length=1)]
    reset: Callable[..., Any]
    step: Callable[..., Any]
    optimal_return: FiniteFloat | None = None
    target_return: FiniteFloat | None = None  # the default goal
    max_batch: PositiveInt = 2**16  # the most episodes at once
    device: Any = None  # where the run must be
    layout: Any = None  # a `Layout`, if a saved policy must encode the observations that users give it

    @staticmethod
    def of(env: Any) -> "EnvironmentSpec":
        """Read `env`, or raise `InputError`."""
        try:
            spec = EnvironmentSpec.model_validate(env)
        except ValidationError as error:
            raise InputError(f"the environment {type(env).__name__} {_faults(error)}") from None
        if not isinstance(spec.layout, Layout):
            spec.layout = Layout(spec.observation_shape)
        return spec


def _faults(error: ValidationError) -> str:
    found = error.errors()
    missing = [str(fault["loc"][0]) for fault in found if fault["type"] == "missing"]
    if not found[0]["loc"]:  # not even an object with attributes, such as a Gymnasium id
        missing = [name for name, field in EnvironmentSpec.model_fields.items() if field.is_required()]
    if missing:
        return (
            f"has no {', '.join(missing)}. "
            "A Gymnasium environment goes through env=gym, or GymEnvironment(id_or_function, horizon)"
        )
    return f"has {found[0]['input']!r:.60} in its {found[0]['loc'][0]}: {found[0]['msg'].lower()}"
