"""Files."""


def load(path):
    raise NotImplementedError


def save(path, obj):
    raise NotImplementedError
