"""What the Redis store does atomically. Each script may be sent twice, as after a dropped connection.

KEYS are a run's hash, its chunks and its decisions, then the index of runs and that of the
unfinished ones that have asked a person. ARGV starts with the owner's
token and the lease in milliseconds. A script answers with a word, then any data.
"""

from orchestrator.storage.redis.connection import FORMAT_KEY, MIGRATE, VERSION

# The server's clock is the only one, so machines need not agree on the time.
_CLOCK = """
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local token, expires = ARGV[1], now + ARGV[2]
"""
_RUN = (
    _CLOCK
    + """
local run, chunks, decisions, index, asking = unpack(KEYS)
local owner, lease, count = unpack(redis.call('HMGET', run, 'owner', 'expires', 'chunks'))
local active = owner and tonumber(lease) > now
"""
)
_FOUND = _RUN + "if not count then return {'missing'} end\n"

# It takes the arguments from `first` on, as `listing.arguments` makes them. Without them nothing has changed.
_SUMMARISE = """
local function summarise(first)
    local id, summary, whose, asked, words = unpack(ARGV, first)
    if not id then return end
    redis.call('HSET', run, 'summary', summary, 'whose', whose)
    if words then redis.call('HSET', run, 'words', words) end
    if asked == '' then redis.call('ZREM', asking, id) else redis.call('ZADD', asking, asked, id) end
end
"""

CREATE = (
    MIGRATE
    + _RUN
    + _SUMMARISE
    + """
if count then return {owner == token and 'ok' or 'exists', count} end
migrate()
redis.call('HSET', run, 'name', ARGV[4], 'goal', ARGV[5], 'status', 'running', 'created', now,
    'updated', now, 'owner', token, 'expires', expires, 'chunks', 1)
redis.call('RPUSH', chunks, ARGV[6])
local newest = redis.call('ZRANGE', index, -1, -1, 'WITHSCORES')[2]
redis.call('ZADD', index, (newest or 0) + 1, ARGV[3])
summarise(7)
return {'ok', 1}
"""
)

# A lease also runs out while the server is away, under an owner that lives. So the caller is told of one that
# ran out lately, and must watch it go unrenewed. ARGV[3] is the end of the lease that it has watched, and
# ARGV[4] how long an owner waits for the server.
_UNOWNED = """
if owner and owner ~= token then
    if active then return {'active'} end
    if lease ~= ARGV[3] and now - lease < tonumber(ARGV[4]) then return {'lapsed', lease} end
end
"""

ACQUIRE = (
    _FOUND
    + _UNOWNED
    + """
redis.call('HSET', run, 'owner', token, 'expires', expires)
return {'ok', count}
"""
)

# Attempts are numbered, and an earlier one never returns. It also counts the owners that never signed off.
TAKE_OVER = (
    _FOUND
    + """
local latest = tonumber(redis.call('HGET', run, 'attempt') or 0)
if tonumber(ARGV[5]) <= latest and owner ~= token then return {'replaced'} end
"""
    + _UNOWNED
    + """
redis.call('HSET', run, 'owner', token, 'expires', expires, 'attempt', ARGV[5])
return {'ok', count, redis.call('HINCRBY', run, 'deaths', owner and owner ~= token and 1 or 0)}
"""
)

# The token is the fence. A lease that ran out only lets another take the run; until then it is still ours.
APPEND = (
    MIGRATE
    + _FOUND
    + _SUMMARISE
    + """
if owner ~= token then return {'replaced'} end
local number = tonumber(ARGV[3])
if tonumber(count) == number then
    migrate()
    redis.call('RPUSH', chunks, ARGV[4])
elseif tonumber(count) ~= number + 1 or redis.call('LINDEX', chunks, -1) ~= ARGV[4] then
    return {'lost'}
end
redis.call('HSET', run, 'chunks', number + 1, 'status', ARGV[5], 'updated', now, 'expires', expires)
summarise(6)
return {'ok'}
"""
)

# For a run of format 1, whose summary was made from ARGV[3] chunks. Its store may not be migrated yet.
BACKFILL = (
    _FOUND
    + _SUMMARISE
    + f"""
if count == ARGV[3] and redis.call('GET', '{FORMAT_KEY}') == '{VERSION}' then summarise(4) end
return {{'ok'}}
"""
)

RELEASE = (
    _RUN
    + """
if owner == token then redis.call('HDEL', run, 'owner', 'expires') end
return {'ok'}
"""
)

_FIELDS = "'name', 'goal', 'status', 'created', 'updated', 'summary'"
_INFO = f"redis.call('HMGET', run, {_FIELDS}), active and 1 or 0"
INFO = _FOUND + f"return {{'ok', {_INFO}}}"

# A hash has no order, so the run's own hash numbers the decided items. Decisions that were stored with no
# number count as the next ones, by their time.
_ORDER = """
local numbered = tonumber(redis.call('HGET', run, 'decided') or 0)
local function unnumbered()
    local items, known, times = {}, {}, {}
    if redis.call('HLEN', decisions) == numbered then return items end
    for number = 1, numbered do known[redis.call('HGET', run, 'decided:' .. number)] = true end
    for _, item in ipairs(redis.call('HKEYS', decisions)) do
        if not known[item] then
            table.insert(items, item)
            times[item] = tonumber(redis.call('HGET', decisions, item):match('"time":([^"}]+)}') or 0)
        end
    end
    table.sort(items, function(a, b) return times[a] < times[b] or (times[a] == times[b] and a < b) end)
    return items
end
local function decisions_after(after)
    local found, rest = {}, unnumbered()
    for number = after + 1, numbered + #rest do
        local item = rest[number - numbered] or redis.call('HGET', run, 'decided:' .. number)
        table.insert(found, redis.call('HGET', decisions, item))
    end
    return found
end
"""
READ = (
    _FOUND
    + _ORDER
    + f"return {{'ok', {_INFO}, count, redis.call('LRANGE', chunks, ARGV[3], -1), decisions_after(ARGV[4])}}"
)
DECISIONS = _FOUND + _ORDER + "return {'ok', decisions_after(ARGV[3])}"

DECIDE = (
    MIGRATE
    + _FOUND
    + _ORDER
    + """
local items = unnumbered()
local first = redis.call('HGET', decisions, ARGV[3])
if not first then
    migrate()
    table.insert(items, ARGV[3])
end
redis.call('HSET', decisions, ARGV[3], first or ARGV[4])
for i, item in ipairs(items) do
    redis.call('HSET', run, 'decided:' .. (numbered + i), item, 'decided', numbered + i)
end
return {'ok', first or ARGV[4]}
"""
)

DELETE = (
    _FOUND
    + _UNOWNED
    + """
redis.call('UNLINK', run, chunks, decisions)
redis.call('ZREM', index, ARGV[5])
redis.call('ZREM', asking, ARGV[5])
return {'ok'}
"""
)

# KEYS are the hashes of many runs, and their tokens follow the lease.
RENEW = (
    _CLOCK
    + """
for i, run in ipairs(KEYS) do
    if redis.call('HGET', run, 'owner') == ARGV[i + 2] then redis.call('HSET', run, 'expires', expires) end
end
"""
)
