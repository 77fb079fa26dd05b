import pytest

TOOLS = '[channels.tools]\nadapter = "agent"\n'


@pytest.fixture
def api(world, client):
    """Calls the API as the agent, or with another token: GET, or POST if there is a body."""
    own = world.token(world.agent)

    def call(path, body=None, token=own, **query):
        headers = {"Authorization": f"Bearer {token}"}
        if body is None:
            return client.get(f"/api/v1{path}", query, headers=headers)
        return client.post(f"/api/v1{path}", body, "application/json", headers=headers)

    world.configure(TOOLS)
    return call
