import pytest
from support.plant import certificate, mosquitto, plc_server


@pytest.fixture(scope="session")
def identities(tmp_path_factory):
    folder = tmp_path_factory.mktemp("identities")
    return {name: certificate(folder, name) for name in ("line", "plant")}


@pytest.fixture(scope="module")
def shared_plc(identities):
    with plc_server(identities["plant"]) as plc:
        yield plc


@pytest.fixture
def plc(shared_plc):
    shared_plc.reset()
    shared_plc.start()
    return shared_plc


@pytest.fixture
def broker(tmp_path):
    with mosquitto(tmp_path) as broker:
        yield broker
