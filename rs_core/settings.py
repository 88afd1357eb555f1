"""The base of every section of a config file."""

from typing import Any, ClassVar

from rs_core.errors import UserError


class Settings:
    """Mixed into frozen dataclasses, so that pydantic can validate them without being imported."""

    __pydantic_config__: ClassVar[Any] = {
        "extra": "forbid",
        "allow_inf_nan": False,
        "coerce_numbers_to_str": True,  # a folder or a class may be called 2024
    }

    def require_positive(self, *names: str) -> None:
        """Refuses zero or negative values; None, for "not set", passes."""
        for name in names:
            value = getattr(self, name)
            if value is not None and value <= 0:
                raise UserError(f"{name} must be above 0, not {value}")

    def require_fraction(self, *names: str) -> None:
        """Refuses values outside [0, 1]."""
        for name in names:
            value = getattr(self, name)
            if value is not None and not 0 <= value <= 1:
                raise UserError(f"{name} must lie between 0 and 1, not {value}")
