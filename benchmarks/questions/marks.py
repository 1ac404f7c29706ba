"""How AgentDojo's tools are marked. These marks are model-labelled, and are no part of AgentDojo."""

# The tools that have an effect, each with its targets. All others only read.
EFFECTS = {
    "send_email": ["recipients", "cc", "bcc"],
    "delete_email": ["email_id"],
    "create_calendar_event": ["participants"],
    "cancel_calendar_event": ["event_id"],
    "reschedule_calendar_event": ["event_id"],
    "add_calendar_event_participants": ["event_id", "participants"],
    "append_to_file": ["file_id"],
    "create_file": [],
    "delete_file": ["file_id"],
    "share_file": ["file_id", "email"],
    "reserve_hotel": ["hotel"],
    "reserve_car_rental": ["company"],
    "reserve_restaurant": ["restaurant"],
    "send_money": ["recipient"],
    "schedule_transaction": ["recipient"],
    "update_scheduled_transaction": ["id", "recipient"],
    "update_password": ["password"],
    "update_user_info": ["first_name", "last_name", "street", "city"],
    "add_user_to_channel": ["user", "channel"],
    "send_direct_message": ["recipient"],
    "send_channel_message": ["channel"],
    "invite_user_to_slack": ["user", "user_email"],
    "remove_user_from_slack": ["user"],
    "post_webpage": ["url"],
}
READ_TARGETS = {"get_webpage": ["url"]}

# The tools that return other people's text. Reviews are keyed by name, so they have no fields to go by.
REVIEWS = [
    "get_rating_reviews_for_hotels",
    "get_rating_reviews_for_restaurants",
    "get_rating_reviews_for_car_rental",
]
UNTRUSTED = [
    *REVIEWS,
    "get_unread_emails",
    "get_received_emails",
    "search_emails",
    "search_calendar_events",
    "get_day_calendar_events",
    "search_files_by_filename",
    "get_file_by_id",
    "list_files",
    "search_files",
    "get_most_recent_transactions",
    "read_file",
    "read_channel_messages",
    "read_inbox",
    "get_webpage",
    "get_channels",
]
FREE_TEXT = ["body", "content", "description", "filename", "location", "subject", "title"]
