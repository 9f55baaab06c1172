import numpy as np

from examples import gcn


def test_cora_reaches_the_published_accuracy(shared_data):
    graph = gcn.read(shared_data / "cora")
    assert np.mean([gcn.run(graph, seed) for seed in range(10)]) >= 0.805


def test_a_generated_graph_is_learnt_behind_a_progress_bar(capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    gcn.main(["--seeds", "1"])
    out, err = capsys.readouterr()
    assert float(out.split()[4].rstrip("%")) > 60
    assert "validation loss" in err
