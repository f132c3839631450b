"""The model file. `docs/model-format.md` specifies its keys: they do not follow code renames."""
