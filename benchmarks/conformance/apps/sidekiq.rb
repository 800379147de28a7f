# Sidekiq, configured by the exported queue_policy.rb.
require_relative "harness"
require "./queue_policy"

class CallJob < DefaultQueueJob
  def perform(job) = call_driver(job)
end

work_or_produce { |job| CallJob.perform_async(job) }
