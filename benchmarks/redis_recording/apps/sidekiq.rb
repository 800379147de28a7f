# Enqueues the jobs that it reads, and as a worker logs each attempt. See benchmarks/redis_recording/systems.py.
require "json"
require "sidekiq"

Redis.silence_deprecations = true if defined?(Redis)
LOG = File.open("attempts.jsonl", "a").tap { |file| file.sync = true }

class Work
  include Sidekiq::Worker
  sidekiq_retry_in { 1 }

  def perform(job)
    return unless job["label"]

    start = Time.now.to_f
    fails = job["fails"] && File.open("failed-#{job["label"]}", "a") { |file| file.write(".") && file.size <= job["fails"] }
    sleep job.fetch("seconds", 0)
    enqueue(job["then"]) if job["then"] && !fails
    LOG.write({label: job["label"], name: job["name"], id: jid, start: start, end: Time.now.to_f, ok: !fails}.to_json + "\n")
    raise "secret error" if fails
  end
end
%w[Mail Thumbnail Report Charge].each { |name| Object.const_set(name, Class.new(Work)) }

def enqueue(job)
  item = {"class" => Object.const_get(job["name"]), "queue" => job.fetch("queue", "default"), **job.fetch("options", {})}
  item["at"] = Time.now.to_f + job["delay"] if job["delay"]
  return Sidekiq::Client.push(item.merge("args" => [job])) unless job["copies"]

  (job["copies"] / 100).times { Sidekiq::Client.push_bulk(item.merge("args" => [[{}]] * 100)) }
end

if Sidekiq.server?
  if ENV["FETCH_SECONDS"]
    require "sidekiq/fetch"
    Sidekiq::BasicFetch.const_set(:TIMEOUT, ENV["FETCH_SECONDS"].to_i)
  end
  (Sidekiq.respond_to?(:default_configuration) ? Sidekiq.default_configuration : Sidekiq.options)[:poll_interval_average] = 0.5
else
  $stdout.sync = true
  $stdin.each_line do |line|
    JSON.parse(line).each { |job| enqueue(job) }
    puts
  end
end
