"""The checkpoint of an agent that is made of parts."""

from typing import Any, ClassVar

from briee.interfaces import Stateful


class Composite(Stateful):
    """Its state is the attributes that `saved` names: plain values, or parts with a state of their own."""

    saved: ClassVar[tuple[str, ...]]

    def state_dict(self) -> dict[str, Any]:
        parts = {name: getattr(self, name) for name in self.saved}
        return {
            name: part.state_dict() if isinstance(part, Stateful) else part for name, part in parts.items()
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name in self.saved:
            if isinstance(part := getattr(self, name), Stateful):
                part.load_state_dict(state[name])
            else:
                setattr(self, name, state[name])
