mod activity;
mod browsing;
mod frames;
mod remedies;
