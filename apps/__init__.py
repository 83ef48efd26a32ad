import hivecenter  # noqa: F401  (It makes the old import paths work.)
