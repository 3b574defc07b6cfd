"""The server finds the plugins that pip has installed."""

import pytest


@pytest.mark.sanitized
def test_a_plugin_that_is_installed_later_is_found_at_the_next_load(folder, start, install_plugin):
    folder.plugin.unlink()
    server = start()
    assert server.index()["stamps"]["state"] == "UNAVAILABLE"
    install_plugin("stamp", folder.build(3))
    install_plugin("other", folder.build(3), package="second", named="gone.so")
    assert server.control("load", "stamps") == (200, b"")
    assert server.stamps() == {3}
    assert any('names the file "gone.so"' in message for message in server.log())
