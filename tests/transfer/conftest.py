from tests.transfer.mock_server import drive_server, server  # noqa: F401
