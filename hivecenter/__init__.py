from hivecenter import old_imports

old_imports.install()
