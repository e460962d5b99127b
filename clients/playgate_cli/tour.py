def play(**given: object) -> None: raise NotImplementedError
