mod activity;
mod browsing;
mod frames;
mod history;
mod overview;
mod remedies;
mod sessions;
mod time_and_cost;
