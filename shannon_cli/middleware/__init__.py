"""Request middleware, one policy per module. `pipeline.py` defines their order."""
