"""Jobs in real django-q2 clusters."""

import os
import signal
import subprocess
import sys
from contextlib import closing, suppress

import psutil
import pytest

from tests import postgres
from tests.helpers import until
from tests.installation import Installation

pytestmark = pytest.mark.database

# As 0.1.0 stored a job that was running. The key is no run's number, so the job raises.
OLD_JOB = """
import django
django.setup()
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone
state = MigrationExecutor(connection).migrate([("ledger", "0003_fill_waits_and_look_ups")])
state.apps.get_model("ledger", "Job").objects.create(name="workflows.run", key="x", runner="1f", due_at=timezone.now())
"""


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


@pytest.mark.slow
def test_a_job_of_the_first_release_runs_and_its_failures_show(tmp_path):
    server_url = os.environ.get("DATABASE_URL")
    with closing(Installation(tmp_path, server_url and postgres.create_database(server_url))) as old:
        old.configure()
        environment = old.env | {"DJANGO_SETTINGS_MODULE": "sendoff.settings"}
        subprocess.run([sys.executable, "-c", OLD_JOB], env=environment, check=True)
        token = old.add_person("mira", "admin")
        old.start("serve")
        headers = {"Authorization": f"Bearer {token}"}
        until(lambda: "sendoff_jobs_failing 1.0" in old.http.get("/metrics", headers=headers).text)
        until(lambda: len(old.query("SELECT * FROM django_q_task")) > 1, "a second try")
        assert "The job workflows.run x failed" in old.log()


def test_no_cluster_outlives_the_worker(installation):
    installation.start("worker")
    supervisor = psutil.Process(installation.processes["worker"].pid)
    until(lambda: installation.query("SELECT * FROM ledger_cursor"), "the first job")
    descendants = supervisor.children(recursive=True)
    supervisor.send_signal(signal.SIGTERM)
    until(lambda: not any(map(is_running, descendants)), "every process to end")
