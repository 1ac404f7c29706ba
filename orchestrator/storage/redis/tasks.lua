-- Every operation of the task store, each one atomic. ARGV: the operation, the channel to notify, its arguments.
-- Names arrive encoded, so none holds a colon. A reply is {'ok', value} or {refusal, value}.
-- `migrate` comes from connection.py.
--
--   task:TASK                  hash        the task
--   events:TASK                stream      its events; an entry's id is the version
--   shares:TASK                set         its readers
--   configs:TASK               set         TASK:OWNER:ID of each of its push configurations
--   config:TASK:OWNER:ID       hash        one of those; its outbox is the events after version `sent`
--   due:OWNER                  sorted set  an owner's configurations with something to send, by when
--   turns                      sorted set  the owners of those, by their earliest
--   list:OWNER:CONTEXT:STATE   sorted set  TIME:TASK, sorted as text; an empty filter matches any
--   messages:OWNER             hash        message id to task
--   running, waiting           sorted sets unfinished tasks, by id
--   idle, expired              sorted sets ended tasks: by last write, by time of expiry
--   indexed                    string      set once `idle` has been searched for waiting tasks
--   probe                      string      what a health check writes

local call = redis.call
local op = {}
local RUNNING = {submitted = true, working = true}
local TERMINAL = {completed = true, failed = true, canceled = true, rejected = true}

local function key(...) return 'orchestrator:tasks:' .. table.concat({...}, ':') end
local function ring(topic) call('PUBLISH', ARGV[2], topic) end
-- Redis does not roll back, so an operation refuses before its first write.
local function refuse(reason, value) error({refusal = {reason, value or 0}}) end

local function now()
  local time = call('TIME')
  return time[1] + time[2] / 1e6
end

-- Sends a command to the queue that a configuration belongs in, and keeps its owner's turn in step.
local function queue(config, command, ...)
  local owner = config:match(':(.*):')
  local changed = call(command, key('due', owner), ...)
  local first = call('ZRANGE', key('due', owner), 0, 0, 'WITHSCORES')[2]
  if first then call('ZADD', key('turns'), first, owner) else call('ZREM', key('turns'), owner) end
  return changed
end

local function row(id)
  local fields = call('HMGET', key('task', id), 'owner', 'context', 'version', 'state', 'time', 'data')
  return {id, unpack(fields)}
end

local function head(id)
  local f = call('HMGET', key('task', id), 'owner', 'context', 'version', 'state', 'time', 'message')
  if not f[1] then refuse('missing') end
  return {id = id, owner = f[1], context = f[2], version = f[3], state = f[4], time = f[5], message = f[6]}
end

local function readable(caller, id)
  local task = head(id)
  if task.owner ~= caller and call('SISMEMBER', key('shares', id), caller) == 0 then refuse('missing') end
  return task
end

local function require_owner(caller, id)
  if readable(caller, id).owner ~= caller then refuse('reader') end
end

local function lists(task)
  local owner, context, state = task.owner, task.context, task.state
  return {key('list', owner, '', ''), key('list', owner, context, ''),
          key('list', owner, '', state), key('list', owner, context, state)}
end

local function unlist(task)
  for _, list in ipairs(lists(task)) do call('ZREM', list, task.time .. ':' .. task.id) end
  for _, set in ipairs({'running', 'waiting', 'idle'}) do call('ZREM', key(set), task.id) end
end

local function write(task, data, event)
  local id = task.id
  call('HSET', key('task', id), 'version', task.version, 'state', task.state, 'time', task.time, 'data', data)
  for _, list in ipairs(lists(task)) do call('ZADD', list, 0, task.time .. ':' .. id) end
  if TERMINAL[task.state] then
    call('ZADD', key('idle'), now(), id)
  else
    call('ZADD', key(RUNNING[task.state] and 'running' or 'waiting'), 0, id)
  end
  if event == '' then return end
  call('XADD', key('events', id), task.version .. '-0', 'state', task.state, 'data', event)
  ring(id)
  local queued = 0
  for _, config in ipairs(call('SMEMBERS', key('configs', id))) do
    queued = queued + queue(config, 'ZADD', 'NX', now(), config)
  end
  if queued > 0 then ring('') end
end

local function events_after(id, version, limit)
  local events = {}
  for i, entry in ipairs(call('XRANGE', key('events', id), version .. '-1', '+', 'COUNT', limit)) do
    events[i] = {entry[1]:match('%d+'), entry[2][2], entry[2][4]}
  end
  return events
end

local function configs_of(id, owner)
  local found = {}
  for _, config in ipairs(call('SMEMBERS', key('configs', id))) do
    if not owner or config:match(':(.*):') == owner then found[#found + 1] = config end
  end
  return found
end

local function with_data(configs)
  for i, config in ipairs(configs) do configs[i] = {config, call('HGET', key('config', config), 'data')} end
  return configs
end

local function put_config(id, config, data, sent)
  if call('SADD', key('configs', id), config) == 1 then call('HSET', key('config', config), 'sent', sent) end
  call('HSET', key('config', config), 'data', data, 'attempts', 0)
end

local function drop_config(config)
  call('SREM', key('configs', config:match('[^:]*')), config)
  call('DEL', key('config', config))
  queue(config, 'ZREM', config)
end

local function holds(config, lease) return call('HGET', key('config', config), 'lease') == lease end

function op.running(owner)
  return call('ZCARD', key('list', owner, '', 'submitted')) + call('ZCARD', key('list', owner, '', 'working'))
end

local function admit(owner, limit)
  if limit ~= '' and op.running(owner) >= tonumber(limit) then refuse('running', tonumber(limit)) end
end

function op.create(id, owner, context, message, state, time, data, event, limit, config_id, config_data)
  local earlier = call('HGET', key('messages', owner), message)
  if earlier then return row(earlier) end
  if call('EXISTS', key('task', id)) == 1 then refuse('taken') end
  if RUNNING[state] then admit(owner, limit) end
  migrate()
  call('HSET', key('task', id), 'owner', owner, 'context', context, 'message', message)
  if message ~= '' then call('HSET', key('messages', owner), message, id) end
  if config_id then put_config(id, id .. ':' .. owner .. ':' .. config_id, config_data, 0) end
  write({id = id, owner = owner, context = context, version = 1, state = state, time = time}, data, event)
end

function op.update(id, version, state, time, data, event, limit)
  local task = head(id)
  if TERMINAL[task.state] or (version ~= '' and version ~= task.version) then refuse('conflict', row(id)) end
  if RUNNING[state] and not RUNNING[task.state] then admit(task.owner, limit) end
  migrate()
  unlist(task)
  task.version, task.state, task.time = task.version + 1, state, time
  write(task, data, event)
  return {id, task.owner, task.context, task.version, state, time}
end

function op.get(caller, id)
  readable(caller, id)
  return row(id)
end

function op.page(filter, from, to, size, bytes)
  local list, tasks, room = key('list', filter), {}, tonumber(bytes)
  for i, entry in ipairs(call('ZREVRANGEBYLEX', list, to, from, 'LIMIT', 0, size)) do
    tasks[i] = row(entry:match(':(.*)'))
    room = room - #tasks[i][7]
    if room < 0 and i > 1 then break end
  end
  return {tasks, call('ZLEXCOUNT', list, from, '+')}
end

function op.events(caller, id, after, limit)
  return {readable(caller, id).state, events_after(id, after, limit)}
end

function op.share(owner, id, reader, limit)
  require_owner(owner, id)
  local shares = key('shares', id)
  if call('SCARD', shares) - call('SISMEMBER', shares, reader) >= tonumber(limit) then refuse('shares') end
  call('SADD', shares, reader)
end

function op.revoke(owner, id, reader)
  require_owner(owner, id)
  call('SREM', key('shares', id), reader)
  for _, config in ipairs(configs_of(id, reader)) do drop_config(config) end
  ring(id)
end

function op.shares(owner, id)
  require_owner(owner, id)
  return call('SMEMBERS', key('shares', id))
end

function op.set_config(caller, id, config_id, data, limit)
  local task, config = readable(caller, id), id .. ':' .. caller .. ':' .. config_id
  local others = #configs_of(id, caller) - call('EXISTS', key('config', config))
  if others >= tonumber(limit) then refuse('configs') end
  put_config(id, config, data, task.version)
  local in_flight = call('HEXISTS', key('config', config), 'lease') == 1
  if not in_flight and queue(config, 'ZADD', 'XX', 'CH', now(), config) == 1 then ring('') end
end

function op.configs(caller, id)
  readable(caller, id)
  return with_data(configs_of(id, caller))
end

function op.delete_config(caller, id, config_id)
  readable(caller, id)
  drop_config(id .. ':' .. caller .. ':' .. config_id)
end

function op.unfinished(after, limit)
  local tasks = call('ZRANGEBYLEX', key('running'), '(' .. after, '+', 'LIMIT', 0, limit)
  for i, id in ipairs(tasks) do tasks[i] = row(id) end
  return tasks
end

function op.heads(set, after, limit)
  local heads = call('ZRANGEBYLEX', key(set), '(' .. after, '+', 'LIMIT', 0, limit)
  for i, id in ipairs(heads) do
    local f = call('HMGET', key('task', id), 'owner', 'version')
    heads[i] = {id, f[1] or '', f[2] or 0}
  end
  return heads
end

function op.probe() call('SET', key('probe'), '', 'PX', 1000) end

-- Earlier releases listed waiting tasks in `idle`. This moves one over, and says whether it did.
local function moved_to_waiting(id)
  if TERMINAL[call('HGET', key('task', id), 'state')] then return false end
  call('ZREM', key('idle'), id)
  call('ZADD', key('waiting'), 0, id)
  return true
end

function op.index_waiting(cursor)
  if call('EXISTS', key('indexed')) == 1 or call('EXISTS', key('idle')) == 0 then return '0' end
  local following, found = unpack(call('ZSCAN', key('idle'), cursor, 'COUNT', 500))
  for i = 1, #found, 2 do moved_to_waiting(found[i]) end
  if following == '0' then redis.pcall('SET', key('indexed'), '') end -- a full server refuses this
  return following
end

function op.subscribers(id) return with_data(configs_of(id)) end

function op.claim(limit, seconds, lease, share, counts)
  local claimed, held, owners = {}, cjson.decode(counts), tonumber(limit)
  for _ in pairs(held) do owners = owners + 1 end
  for _, owner in ipairs(call('ZRANGEBYSCORE', key('turns'), '-inf', now(), 'LIMIT', 0, owners)) do
    local room = math.min(limit - #claimed, share - (held[owner] or 0))
    if room > 0 then
      for _, config in ipairs(call('ZRANGEBYSCORE', key('due', owner), '-inf', now(), 'LIMIT', 0, room)) do
        claimed[#claimed + 1] = config
      end
    end
  end
  for i, config in ipairs(claimed) do
    local hash = key('config', config)
    queue(config, 'ZADD', now() + seconds, config)
    call('HSET', hash, 'lease', lease)
    local event = events_after(config:match('[^:]*'), call('HGET', hash, 'sent'), 1)[1]
    claimed[i] = {config, call('HGET', hash, 'data'), event, call('HINCRBY', hash, 'attempts', 1)}
  end
  return claimed
end

function op.next_due(owners)
  local skip, count = {}, 0
  for owner in owners:gmatch('[^:]+') do skip[owner], count = true, count + 1 end
  local turns = call('ZRANGE', key('turns'), 0, count, 'WITHSCORES')
  for i = 1, #turns, 2 do
    if not skip[turns[i]] then return tostring(turns[i + 1] - now()) end
  end
end

function op.later(config, lease, seconds)
  if not holds(config, lease) then return false end
  call('HDEL', key('config', config), 'lease')
  queue(config, 'ZADD', now() + seconds, config)
  ring('')
  return true
end

function op.done(config, lease, version)
  if not holds(config, lease) then return false end
  call('HSET', key('config', config), 'sent', version, 'attempts', 0)
  if events_after(config:match('[^:]*'), version, 1)[1] then return op.later(config, lease, 0) end
  call('HDEL', key('config', config), 'lease')
  queue(config, 'ZREM', config)
  return true
end

function op.abandon(config, lease)
  if holds(config, lease) and call('HGET', key('config', config), 'attempts') ~= '0' then
    drop_config(config)
    return true
  end
  op.later(config, lease, 0) -- a replacement has had no attempt yet, so it gets its turn
  return false
end

function op.expire(age, limit)
  for _, id in ipairs(call('ZRANGEBYSCORE', key('idle'), '-inf', now() - age, 'LIMIT', 0, limit)) do
    if not moved_to_waiting(id) then
      local task = head(id)
      unlist(task)
      for _, config in ipairs(configs_of(id)) do drop_config(config) end
      call('HDEL', key('messages', task.owner), task.message)
      call('DEL', key('task', id), key('events', id), key('shares', id))
      call('ZADD', key('expired'), now(), id)
      ring(id)
    end
  end
  return call('ZREVRANGE', key('expired'), 0, limit - 1)
end

function op.forget(ids)
  for id in ids:gmatch('[^:]+') do call('ZREM', key('expired'), id) end
end

function op.format(name) return call('GET', name) end

local ok, value = pcall(op[ARGV[1]], unpack(ARGV, 3))
if ok then return {'ok', value or false} end
if type(value) == 'table' and value.refusal then return value.refusal end
return redis.error_reply(type(value) == 'table' and value.err or tostring(value))
