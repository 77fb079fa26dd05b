from tests.llm.conftest import model, sdks

__all__ = ["model", "sdks"]
