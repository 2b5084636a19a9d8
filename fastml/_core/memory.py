"""Refusing a job that cannot fit, before the system starts to swap or kills the process."""

ALWAYS_FITS = 1 << 28


def require_memory(n_bytes: int, purpose: str) -> None:
    """Raise `MemoryError`, with the size, if `purpose` needs more than is available."""
    if n_bytes <= ALWAYS_FITS:
        return
    import psutil  # Small jobs skip the import.

    available = psutil.virtual_memory().available
    if n_bytes > available:
        raise MemoryError(
            f"{purpose} needs {n_bytes / 1e9:,.1f} GB, but {available / 1e9:,.1f} GB is available."
        )
