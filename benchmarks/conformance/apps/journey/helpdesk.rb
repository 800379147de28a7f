# A helpdesk on Sidekiq.
require_relative "../harness"

Sidekiq.options[:poll_interval_average] = 2

class HelpdeskJob
  include Sidekiq::Job

  def perform(number) = call_driver("#{self.class}:#{number}")
end

class SyncTicket < HelpdeskJob
  sidekiq_options queue: "urgent", retry: 2
  sidekiq_retry_in { 2 }

  def perform(number)
    super
    NotifyAgent.perform_async(number)
  end
end

class NotifyAgent < HelpdeskJob
  sidekiq_options retry: 0
end

class ScanAttachment < HelpdeskJob
  sidekiq_options retry: 1
  sidekiq_retry_in { 3 }
end

class ImportMail < HelpdeskJob
  sidekiq_options queue: "imports", retry: 1
  sidekiq_retry_in { 1 }
end

class RebuildIndex < HelpdeskJob
  sidekiq_options queue: "imports"
end

require "./queue_policy" if File.exist?("queue_policy.rb")

work_or_produce { |type, number| Object.const_get(type).perform_async(number) }
