"""The label files, which must be byte-identical across workers, shards and restarts."""


def read_label_files(directory):
    paths = [*directory.glob("labels/*/*.txt"), *directory.glob("annotations/*.json")]
    assert paths
    return {path.relative_to(directory): path.read_bytes() for path in paths}
