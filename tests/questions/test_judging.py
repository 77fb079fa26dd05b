import pytest

from approvals.judge.config import JudgeConfig
from tests.questions.samples import ASK


@pytest.mark.parametrize(("channels", "is_judged"), [({}, False), ({"ask": {"enabled": True}}, True)])
def test_questions_are_judged_only_when_an_admin_says_so(world, channels, is_judged):
    world.configure(ASK)
    judge = JudgeConfig.model_validate({"model": "small", "channels": channels})
    assert bool(judge.rubric_for("ask")) is is_judged
