mod browsing;
mod frames;
mod remedies;
