require "sidekiq"

Redis.silence_deprecations = true
Sidekiq.options[:poll_interval_average] = 0.2

class FailingJob
  include Sidekiq::Job
  sidekiq_options backtrace: 3
  sidekiq_retry_in { 1 }

  def perform
    File.write("attempts", "#{self.class} #{Time.now.to_f} #{self.class.get_sidekiq_options["backtrace"]}\n", mode: "a")
    raise "down"
  end
end

class Charge < FailingJob
  sidekiq_options queue: "payments", retry: 0
end

class Mail < FailingJob
  sidekiq_options queue: "mail", retry: 1
end

require "./queue_policy"

[Charge, Mail].each(&:perform_async) if ARGV == ["send"]
