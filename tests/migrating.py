from django.db import connection
from django.db.migrations.executor import MigrationExecutor


def migrate_back(app, migration):
    """Returns the models as they were then. The test needs `transactional_db`, and ends with `migrate_forward`."""
    executor = MigrationExecutor(connection)
    return executor.migrate([(app, migration)]).apps


def migrate_forward():
    executor = MigrationExecutor(connection)
    executor.migrate(executor.loader.graph.leaf_nodes())
