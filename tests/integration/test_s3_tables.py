"""Tables on S3, through the package and the command."""

import upwell


def test_the_same_settings_serve_a_local_table(minio, tmp_path):
    db = upwell.connect(tmp_path, storage_options=minio.storage_options())
    db.create_table("items", [{"id": 1}], primary_key="id").close()
    assert db.table_names() == ["items"]
