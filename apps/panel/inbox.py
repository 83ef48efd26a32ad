from apps.reports.inbox.contents import Inbox

__all__ = ["Inbox"]
