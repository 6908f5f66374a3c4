def test_it_prints_a_row_for_each_sampler(davnet_command, model_file, data_folder):
    text = davnet_command("recall", model_file, "--data", data_folder, "--class", "chair")
    assert text.count("FarthestPointSampler") == 3
    assert "2 objects" in text
