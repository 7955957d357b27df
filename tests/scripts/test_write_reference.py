from scripts.write_reference import generate_files


def test_generated_files_are_up_to_date():
    stale = [path.name for path, text in generate_files().items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "Run `make docs`."
