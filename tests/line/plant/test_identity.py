import pytest
from support.damage import accepted, damaged_bytes

from coilsight.line.plant.identity import read_certificate, read_identity


def test_a_damaged_certificate_is_refused_or_still_fits_its_key(tmp_path, identities):
    certificate, key = identities["line"]
    contents = damaged_bytes(read_certificate(certificate), 16)
    own = read_identity(certificate, key)
    read = accepted(lambda path: read_identity(path, key), tmp_path / "line.der", contents)
    assert all(identity.key == own.key for identity in read)


@pytest.mark.parametrize("kept", [0, 30, 900])
def test_a_key_that_is_cut_short_is_refused(tmp_path, identities, kept):
    certificate, key = identities["line"]
    assert not accepted(
        lambda path: read_identity(certificate, path), tmp_path / "key", [key.read_bytes()[:kept]]
    )
