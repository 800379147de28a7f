# How a Ruby application talks to the driver: see harness.py.
require "json"
require "socket"
require "sidekiq"
require "sidekiq/api"

SETUP = JSON.parse(ENV.fetch("CONFORMANCE_SETUP"))
ENV["REDIS_URL"] = SETUP["broker"]
Redis.silence_deprecations = true

def call_driver(job)
  TCPSocket.open("127.0.0.1", SETUP["port"]) do |service|
    service.puts "#{SETUP["name"]} #{job}"
    raise "job #{job} failed" unless service.gets == "ok\n"
  end
end

# A worker waits for its turn. A producer gives the block the words of each line.
def work_or_produce
  return Sidekiq.on(:startup) { call_driver("ready") } if Sidekiq.server?

  $stdout.sync = true
  $stdin.each_line(chomp: true) do |line|
    line.empty? ? puts(Sidekiq::Queue.all.sum(&:size) + Sidekiq::RetrySet.new.size) : yield(*line.split)
  end
end
