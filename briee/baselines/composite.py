"""The checkpoint of an agent that is made of parts."""

from typing import Any

from briee.interfaces import Stateful


class Composite(Stateful):
    """Its state is that of each of its `parts`, which a subclass lists once it has built them."""

    parts: dict[str, Stateful]

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self.parts.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self.parts.items():
            part.load_state_dict(state[name])
