def test_a_utf8_file_is_not_garbled_by_another_files_encoding(cli, tmp_path):
    (tmp_path / "hyp").write_text("Mèsi anpil, frè m.\n", "utf-8")
    (tmp_path / "ref").write_text("Mèsi anpil, frè m.\n", "cp1252")
    assert "hyp is in UTF-8" in cli.refusal("score", "--hyp", "hyp", "--ref", "ref", "--encoding", "cp1252")
    assert "100.0" in cli("score", "--hyp", "ref", "--ref", "ref", "--encoding", "cp1252").out
