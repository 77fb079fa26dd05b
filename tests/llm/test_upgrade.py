import pytest

from approvals.llm.models import ModelCall
from tests.migrating import migrate_back, migrate_forward


@pytest.mark.database
def test_the_calls_that_the_judges_table_held_are_kept(transactional_db):
    old = migrate_back("judge", "0001_initial").get_model("judge", "ModelCall")
    old.objects.create(model="local", purpose="judge", outcome="done", seconds=1)
    migrate_forward()
    ModelCall.objects.create(model="hosted", purpose="workflow", outcome="done", seconds=1)
    assert list(ModelCall.objects.order_by("id").values_list("model", flat=True)) == ["local", "hosted"]
