-- ARGV[2]  the session's id for the feed
-- Reply    1
announce(ARGV[2])
return 1
