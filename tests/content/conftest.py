from tests.adapters.conftest import _own_masking_state  # noqa: F401
