from pathlib import Path


def test_a_scan_brings_its_labels_and_gives_a_page_and_a_picture(davnet_command, data_folder):
    davnet_command("show", data_folder / "points/val000000.npy")
    assert '"text": "chair"' in Path("val000000-view.html").read_text()
    assert Path("val000000-view.png").read_bytes().startswith(b"\x89PNG")


def test_a_data_sets_scene_is_shown_with_a_model_or_with_saved_predictions(davnet_command, data_folder, model_file):
    davnet_command("predict", model_file, data_folder, "--out", "found")
    tables = []
    for option in (("--model", model_file), ("--predictions", "found/train000001.txt")):
        davnet_command("show", data_folder, "--scene", "train000001", *option, "--min-score", 0, "--out", "a.html")
        tables.append(Path("a.html").read_text().count("<td>chair</td>"))
    assert tables[0] == tables[1] > 0


def test_a_wrong_id_or_suffix_is_named(davnet_command, data_folder):
    assert "no scene 'x'" in davnet_command("show", data_folder, "--scene", "x", fails=True)
    assert ".html or .png" in davnet_command("show", data_folder, "--out", "a.gif", fails=True)
