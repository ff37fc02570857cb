mod activity;
mod browsing;
mod frames;
mod history;
mod overview;
mod remedies;
mod sessions;
